import { emitDecoder } from './emit-decoder.js';
import { emitEncoder } from './emit-encoder.js';
import { emitTypes } from './emit-types.js';
import { block } from './expressions.js';
import { structsOf, type Api } from './schema.js';

/** The source of one API's module. `wirePath` leads from that module to the wire directory. */
export function emitModule(api: Api, wirePath = '..'): string {
  const structs = [...structsOf(api.request), ...structsOf(api.response)];
  const body = [
    ...structs.map(emitTypes),
    emitCodec(api),
    ...structs.flatMap((struct) => [emitDecoder(struct, api.flexibleFrom), emitEncoder(struct, api.flexibleFrom)]),
  ]
    .map((lines) => withUnusedVersionMarked(lines.join('\n')))
    .join('\n\n');
  const imports = ['assertVersion', 'EMPTY_BYTES', 'ZERO_UUID'].filter((name) => body.includes(name));
  return [
    '// Generated from wire/messages by `npm run generate`. Do not edit.',
    `import { ${imports.join(', ')}, type ApiCodec } from '${wirePath}/codec.js';`,
    `import type { Reader } from '${wirePath}/reader.js';`,
    `import type { Writer } from '${wirePath}/writer.js';`,
    '',
    body,
    '',
  ].join('\n');
}

function emitCodec({ name, key, versions, flexibleFrom }: Api): string[] {
  const type = `ApiCodec<${name}Request, ${name}ResponseInput, ${name}RequestInput, ${name}Response>`;
  const guard = `assertVersion(${name}, version);`;
  return block(
    `export const ${name}: ${type} =`,
    [
      `key: ${key},`,
      `name: '${name}',`,
      `versions: { min: ${versions.min}, max: ${versions.max} },`,
      `flexibleFrom: ${flexibleFrom},`,
      ...['Request', 'Response'].flatMap((side) => [
        ...block(`decode${side}(reader, version)`, [guard, `return decode${name}${side}(reader, version);`], ','),
        ...block(
          `encode${side}(writer, value, version)`,
          [guard, `encode${name}${side}(writer, value, version);`],
          ',',
        ),
      ]),
    ],
    ';',
  );
}

/** The compiler rejects an unused parameter unless it starts with an underscore. */
function withUnusedVersionMarked(source: string): string {
  return /version [<>]=|, version\)/.test(source)
    ? source
    : source.replace(', version: number)', ', _version: number)');
}
