"""Other ways to solve the same problems, each written or called as well as a careful user would."""
