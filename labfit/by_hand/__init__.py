"""Shots that an operator plays and captures without a driver."""
