"""Lifting: a problem with roots, maxima, fractions, angles or complex numbers as a polynomial one.

Each such term becomes a new variable, which polynomial constraints tie to the term's value.
"""
