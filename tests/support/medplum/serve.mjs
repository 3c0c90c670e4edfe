// Medplum's in-memory FHIR router on a free loopback port, which it prints. It ends when its input does.
// The first segment of a path names a store, so one process gives every test an empty server.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { getStatus, indexSearchParameterBundle } from '@medplum/core';
import { FhirRouter, MemoryRepository } from '@medplum/fhir-router';
import { published } from './definitions.mjs';

indexSearchParameterBundle(published('search-parameters'));
const router = new FhirRouter();
const stores = new Map();

async function answer(request, response) {
  const [, name, url] = request.url.match(/^\/([^/]*)\/?(.*)$/);
  if (!stores.has(name)) stores.set(name, new MemoryRepository());
  const sent = await text(request);
  const { method, headers } = request;
  const call = { method, headers, url: `/${url}`, pathname: '', params: {}, query: {}, body: sent && JSON.parse(sent) };
  const [outcome, resource = outcome] = await router.handleRequest(call, stores.get(name));
  response.writeHead(getStatus(outcome), { 'Content-Type': 'application/fhir+json' });
  response.end(JSON.stringify(resource));
}

// A client may be killed in the middle of a request.
const server = createServer((request, response) => answer(request, response).catch(() => response.destroy()));
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.on('end', () => process.exit()).resume();
