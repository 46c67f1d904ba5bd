import { expect, test } from 'vitest';
import { ApiVersions } from './generated/api-versions.js';
import { Metadata } from './generated/metadata.js';
import { readRequestHeader, readResponseHeader, writeRequestHeader, writeResponseHeader } from './headers.js';
import { Reader } from './reader.js';
import { Writer } from './writer.js';

test('a flexible request header keeps an int16 client id and ends in tagged fields', () => {
  const writer = new Writer();
  writeRequestHeader(writer, Metadata, 9, 5, 'me');
  expect(writer.finish().toString('hex')).toBe('000300090000000500026d6500');
  expect(readRequestHeader(new Reader(writer.finish()))).toEqual({
    apiKey: 3,
    apiVersion: 9,
    correlationId: 5,
    clientId: 'me',
  });
});

test.each([
  ['Metadata', 8, '00000005', Metadata],
  ['Metadata', 9, '0000000500', Metadata],
  ['ApiVersions', 3, '00000005', ApiVersions],
])('the response header of %s v%i is %s', (_, version, hex, codec) => {
  const writer = new Writer();
  writeResponseHeader(writer, codec, version, 5);
  expect(writer.finish().toString('hex')).toBe(hex);
  const reader = new Reader(writer.finish());
  expect([readResponseHeader(reader, codec, version), reader.remaining]).toEqual([5, 0]);
});
