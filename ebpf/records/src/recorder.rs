//! Records of the recorder gadgets.
