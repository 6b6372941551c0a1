"""What demur keeps on disk: saved files, their upgrades, and the audit folder."""
