// Each line of input is a JSON array of resources. Each line of output has, for each of them, a complaint or null.
//
// Medplum 4.5.2 ignores the units that the vital-signs profiles fix, and cannot match the slices of `bp`.
// Both are restated here as invariants, so that part is this project's reading of the profiles.
import { createInterface } from 'node:readline';
import { validateResource } from '@medplum/core';
import { published } from './definitions.mjs';

const profiles = new Map(published('profiles-others').entry.map(({ resource }) => [resource.url, resource]));
const named = (name) => profiles.get(`http://hl7.org/fhir/StructureDefinition/${name}`);

function demand(name, description, expression) {
  const [root] = named(name).snapshot.element;
  root.constraint.push({ key: `local-${root.constraint.length}`, severity: 'error', human: description, expression });
}

function demandUnits(name, quantities, codes) {
  const allowed = codes.map((code) => `code = '${code}'`).join(' or ');
  const complete = "system = 'http://unitsofmeasure.org' and unit.exists() and value.exists()";
  demand(name, `unit must be ${codes.join(' or ')}`, `${quantities}.all((${allowed}) and ${complete})`);
}

for (const name of ['heartrate', 'oxygensat', 'resprate']) {
  const { fixedCode } = named(name).snapshot.element.find(({ id }) => id.endsWith(':valueQuantity.code'));
  demandUnits(name, 'value', [fixedCode]);
}
demandUnits('bodytemp', 'value', ['Cel', '[degF]']);
demandUnits('bp', 'component.value', ['mm[Hg]']);

const { snapshot } = named('bp');
snapshot.element = snapshot.element
  .filter(({ id }) => !/^Observation\.component:/.test(id))
  .map((element) => (element.id === 'Observation.component' ? { ...element, slicing: undefined } : element));
for (const [part, loinc] of Object.entries({ systolic: '8480-6', diastolic: '8462-4' })) {
  const matches = `component.code.coding.where(code = '${loinc}' and system = 'http://loinc.org')`;
  demand('bp', `needs one ${part}`, `${matches}.count() = 1`);
}

function complaint(resource) {
  const claimed = resource.meta?.profile?.[0];
  if (claimed && !profiles.has(claimed)) return `no such profile: ${claimed}`;
  try {
    validateResource(resource, { profile: profiles.get(claimed) });
    return null;
  } catch (error) {
    return error.message;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(JSON.parse(line).map(complaint)));
}
