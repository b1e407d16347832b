//! Records of the system gadgets.
