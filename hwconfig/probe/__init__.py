"""The only code that asks the machine. Each probe takes what it reads as an argument."""
