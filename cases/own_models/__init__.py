"""The models of your own repository, each by itself."""
