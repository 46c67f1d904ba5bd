// Kafka's ssl.principal.mapping.rules: `RULE:pattern/replacement/[L|U]` and `DEFAULT`, separated by commas.
import type { ValueType } from './values.js';

/** The login for a certificate's subject, or undefined if the rule does not apply. */
export type PrincipalRule = (subject: string) => string | undefined;

const NEXT_RULE = /\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])+)\/((?:\\.|[^\\/])*)\/([LU]?))\s*(?:,|$)/gsy;

/** Undefined if the text is not a list of rules. */
export function parsePrincipalRules(text: string): PrincipalRule[] | undefined {
  const matches = [...text.matchAll(NEXT_RULE)];
  if (text === '' || matches.map(([whole]) => whole).join('') !== text) return undefined;
  const rules = matches.map(([, pattern, replacement = '', letterCase = '']) =>
    pattern === undefined ? (subject: string) => subject : compile(pattern, replacement, letterCase),
  );
  return rules.every((rule) => rule !== undefined) ? rules : undefined;
}

function compile(pattern: string, replacement: string, letterCase: string): PrincipalRule | undefined {
  let whole: RegExp;
  try {
    // Compiled alone first, so that a stray bracket cannot break out of the anchors.
    whole = new RegExp(`^(?:${new RegExp(pattern).source})$`);
  } catch {
    return undefined;
  }
  return (subject) => {
    const groups = whole.exec(subject);
    if (groups === null) return undefined;
    const expand = (_: string, escaped?: string, index?: string): string => escaped ?? groups[Number(index)] ?? '';
    const login = replacement.replaceAll(/\\(.)|\$(\d)/gs, expand);
    if (letterCase === '') return login;
    return letterCase === 'L' ? login.toLowerCase() : login.toUpperCase();
  };
}

/** Kept as text, because settings travel to further cores as JSON. */
export const principalRules: ValueType<string> = {
  configType: 'string',
  allowed: 'a comma-separated list of DEFAULT and RULE:pattern/replacement/, the latter with an optional L or U',
  parse: (text) => (parsePrincipalRules(text) === undefined ? undefined : text),
  format: String,
};
