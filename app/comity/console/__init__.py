"""The moderators' console. Decisions stay in the ledger; this adds cases, context and notes."""
