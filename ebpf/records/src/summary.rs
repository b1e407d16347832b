//! Records of the summary gadgets.
