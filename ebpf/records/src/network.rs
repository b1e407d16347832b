//! Records of the network gadgets.
