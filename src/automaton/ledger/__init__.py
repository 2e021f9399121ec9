"""The books: accounts, entries, holds and reports."""
