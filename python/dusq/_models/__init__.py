"""Loading models from an archive. `dusq` imports this without torch, which comes in on use."""
