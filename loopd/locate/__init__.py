"""This folder ranks the suspects and reads the history that go into the failure bundle."""
