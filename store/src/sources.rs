//! Cursors and health of the sources that are synchronised.
