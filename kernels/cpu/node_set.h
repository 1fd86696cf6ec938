// A set of a graph's nodes that is emptied in ascending order, at a cost that follows its size and not the graph's.
// It has a bit for each node, and a smaller set of the words that have any.

template <int LEVELS = 3>
class NodeSet {
 public:
  NodeSet(Worker& worker, int nodes)
      : words(worker.scratch<unsigned long long>(nodes / 64 + 1)), occupied(worker, nodes / 64 + 1) {}

  // `wanted` spares the caller a branch that could not be predicted.
  void insert(unsigned node, bool wanted = true) {
    const unsigned long long before = words[node / 64];
    words[node / 64] = before | (unsigned long long)wanted << node % 64;
    if (wanted & !before) occupied.insert(node / 64);
  }

  template <class Take>
  void drain(Take take) {
    occupied.drain([&](int word) {
      for (auto bits = words[word]; bits; bits &= bits - 1) take(64 * word + __builtin_ctzll(bits));
      words[word] = 0;
    });
  }

 private:
  unsigned long long* const words;
  NodeSet<LEVELS - 1> occupied;
};

// The last level is short enough to take every word as occupied.
template <>
class NodeSet<0> {
 public:
  NodeSet(Worker&, int nodes) : nodes(nodes) {}

  void insert(unsigned) {}

  template <class Take>
  void drain(Take take) {
    for (int node = 0; node < nodes; node++) take(node);
  }

 private:
  const int nodes;
};
