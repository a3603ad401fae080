"""Review growth patterns in lung adenocarcinoma on whole-slide images."""

import os

# Libraries read these once, as they are imported. Child processes inherit them, and a cluster's
# worker comes through here when it unpickles a job.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
