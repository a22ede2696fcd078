"""The machine that a job runs on: its device, its processes and its scratch folder."""
