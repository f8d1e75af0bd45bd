"""The Lark grammars, installed as `bn_cli.grammars`."""
