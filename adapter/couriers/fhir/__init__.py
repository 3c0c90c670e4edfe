"""Carries batch Bundles to a FHIR server over HTTP."""
