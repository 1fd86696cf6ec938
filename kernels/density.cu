// Density evolution of LM2 or of the erasure channel, for many (graph, channel value) pairs.
// cuss/theory/evolution.py gives the equations and the tests for success and for a fixed point.
//
// A block serves one pair and stops by itself; its threads stride over the classes of edges. Messages stay in
// shared memory if the graph has at most `in_shared` edges, and in `scratch` otherwise. A table lists, for
// each output, its terms: an edge and how many copies of that edge's message enter.

constexpr int TEST_EVERY = 16;

// The probabilities that a message is wrong and that it is unverified.
struct Message {
  double a, u;
};

// Of a set of messages: that all are wrong (P), and that exactly one is correct, yet unverified (A - P).
struct Evidence {
  double none, one;
};

// Unions, not complements of products, so that small probabilities keep their precision.
__device__ inline Message join(Message x, Message y) { return {x.a + y.a * (1 - x.a), x.u + y.u * (1 - x.u)}; }

__device__ inline Evidence join(Evidence x, Evidence y) {
  return {x.none * y.none, x.none * y.one + x.one * y.none};
}

// `total` joined with `count` copies of `x`, by doubling.
template <class T>
__device__ T join_copies(T total, T x, int count) {
  for (; count > 1; count /= 2) {
    if (count % 2) total = join(total, x);
    x = join(x, x);
  }
  return join(total, x);
}

struct Table {
  const int* __restrict__ starts;
  const int* __restrict__ terms;
  int first_edge;

  __device__ Message check(int output, const Message* sent) const {
    Message total{0, 0};
    for (int j = starts[output]; j < starts[output + 1]; j++)
      total = join_copies(total, sent[terms[2 * j] - first_edge], terms[2 * j + 1]);
    return total;
  }

  __device__ Evidence variable(int output, const Message* heard, bool lm2) const {
    Evidence total{1, 0};
    for (int j = starts[output]; j < starts[output + 1]; j++) {
      const Message x = heard[terms[2 * j] - first_edge];
      total = join_copies(total, Evidence{x.a, lm2 ? x.u - x.a : 0.0}, terms[2 * j + 1]);
    }
    return total;
  }
};

__device__ inline Message send(double channel, Evidence evidence) {
  return {channel * (evidence.none + evidence.one), evidence.none + channel * evidence.one};
}

__global__ void __launch_bounds__(512, 1)
    density_evolve(const int* check_starts, const int* check_terms, const int* variable_starts,
                   const int* variable_terms, const int* watched_starts, const int* watched_terms,
                   const int* first_edge, const int* first_watched, const double* channels, const double* slacks,
                   double* messages, double* scratch, double* exits, bool* falling, int in_shared, bool lm2,
                   int iterations, double decoded, double rounding, double negligible) {
  extern __shared__ double shared[];
  const int run = blockIdx.x, first = first_edge[run], size = first_edge[run + 1] - first;
  const Table checks{check_starts + first, check_terms, first};
  const Table variables{variable_starts + first, variable_terms, first};
  const Table watched{watched_starts, watched_terms, first};
  const double channel = channels[run], raised = channel + slacks[run];
  double *a = messages + first, *u = a + first_edge[gridDim.x];
  Message* sent = reinterpret_cast<Message*>(size <= in_shared ? shared : scratch + 4ll * first);
  Message* heard = sent + size;

  for (int e = threadIdx.x; e < size; e += blockDim.x) sent[e] = {a[e], u[e]};
  __syncthreads();
  bool falls = true;
  for (int iteration = 1; iteration <= iterations; iteration++) {
    const bool test = iteration % TEST_EVERY == 0 || iteration == iterations;
    for (int e = threadIdx.x; e < size; e += blockDim.x) heard[e] = checks.check(e, sent);
    __syncthreads();
    falls = false;
    for (int e = threadIdx.x; e < size; e += blockDim.x) {
      const Evidence evidence = variables.variable(e, heard, lm2);
      if (test) {
        const Message before = sent[e], after = send(raised, evidence);
        falls |= after.a < before.a * (1 - rounding) - negligible;
        falls |= lm2 && after.u < before.u * (1 - rounding) - negligible;
      }
      sent[e] = send(channel, evidence);
    }
    if (!test) {
      __syncthreads();
      continue;
    }
    bool in_doubt = false;
    for (int v = first_watched[run] + threadIdx.x; v < first_watched[run + 1]; v += blockDim.x) {
      const Evidence evidence = watched.variable(v, heard, lm2);
      exits[v] = evidence.none + evidence.one;
      in_doubt |= evidence.none + evidence.one >= decoded;
    }
    falls = __syncthreads_or(falls);
    if (!__syncthreads_or(in_doubt) || !falls) break;
  }
  for (int e = threadIdx.x; e < size; e += blockDim.x) a[e] = sent[e].a, u[e] = sent[e].u;
  if (threadIdx.x == 0) falling[run] = falls;
}
