"""Where histories and remembered decisions live: in Redis, or in memory for a replay."""

from comity.ledger.contract import Account, Ledger, LedgerUnavailable
from comity.ledger.memory import MemoryLedger

__all__ = ["Account", "Ledger", "LedgerUnavailable", "MemoryLedger"]
