"""FHIR R4: each entity becomes one batch Bundle of Observations."""
