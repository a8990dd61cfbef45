"""Local searches, which propose points and curves to the gate. Nothing here is proved."""
