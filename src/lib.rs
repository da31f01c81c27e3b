//! Train a policy, distil it into a small decision tree, and prove what the tree does.
