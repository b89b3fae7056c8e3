"""Whether binaries run on a target. The build's checks, audit, doctor and `runs.` all ask here."""
