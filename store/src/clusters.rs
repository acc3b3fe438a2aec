//! Clusters of failures, and the reclassification of stored ones.
