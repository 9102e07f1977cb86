"""What the API server and the controllers would do to manifests that no cluster has seen."""
