"""Filters, morphology, interpolation and measurements of images of any rank."""
