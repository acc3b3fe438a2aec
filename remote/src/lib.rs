//! HTTP with one retry policy, and the clients of GitHub, buckets and other services.
