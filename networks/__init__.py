"""The example models, installed as `bn_cli.networks`."""
