"""ECG records, and the settings of a simulation."""
