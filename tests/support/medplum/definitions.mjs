// Teaches Medplum the R4 types and resources. Both scripts need that first.
import { indexStructureDefinitionBundle } from '@medplum/core';
import { readJson } from '@medplum/definitions';

export const published = (name) => readJson(`fhir/r4/${name}.json`);

indexStructureDefinitionBundle(published('profiles-types'));
indexStructureDefinitionBundle(published('profiles-resources'));
