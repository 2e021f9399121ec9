"""The one gate for money, and the survival tier that follows the balance."""
