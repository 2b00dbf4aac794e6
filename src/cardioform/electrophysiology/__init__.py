"""From a mesh to activation times and an ECG."""
