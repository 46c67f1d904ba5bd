// Starts Kafka's own programs, and ours that use its clients.
import { readdir } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child, type ChildOptions } from '../../scripts/cluster/child.js';
import { QUICK_START_FLAGS } from '../../scripts/cluster/kafka.js';
import { runCommand } from '../../scripts/tools/command.js';
import type { Tool } from '../../scripts/tools/index.js';
import { ensureJava } from '../../scripts/tools/java.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';

const PROGRAMS_DIR = fileURLToPath(new URL('applications', import.meta.url));

let java: Promise<Tool> | undefined;

/** Belongs to this run, and is removed with it. */
function classesDir(): string {
  const { SCRATCH_DIR } = process.env;
  if (SCRATCH_DIR === undefined) throw new Error('SCRATCH_DIR is not set: run `npm run test:compat`');
  return join(SCRATCH_DIR, 'classes');
}

/** `words` are any further flags, the main class or source file, and its arguments. */
export async function javaCommand(words: readonly string[], classPath?: string): Promise<Tool & { args: string[] }> {
  classPath ??= [await ensureKafka(), classesDir()].join(delimiter);
  // Finding the JDK starts a JVM, so it is done once.
  return { ...(await (java ??= ensureJava())), args: [...QUICK_START_FLAGS, '-Xmx256m', '-cp', classPath, ...words] };
}

/** Resolves to what the program printed. */
export async function runJava(...words: string[]): Promise<string> {
  const { command, args, env } = await javaCommand(words);
  return runCommand(command, args, env);
}

export async function spawnJava(
  words: readonly string[],
  options: ChildOptions & { classPath?: string } = {},
): Promise<Child> {
  const { command, args, env } = await javaCommand(words, options.classPath);
  return new Child([command, ...args], { ...options, env });
}

/** The words that start a class of `org.apache.kafka.tools`, as Kafka's shell scripts do. */
export function toolWords(className: string, addresses: readonly string[]): string[] {
  return [`org.apache.kafka.tools.${className}`, '--bootstrap-server', addresses.join()];
}

/** Makes the programs in applications/ known by their class names. */
export async function compilePrograms(): Promise<void> {
  const sources = (await readdir(PROGRAMS_DIR)).filter((name) => name.endsWith('.java'));
  await runJava(
    'com.sun.tools.javac.Main',
    '-proc:none',
    '-d',
    classesDir(),
    ...sources.map((name) => join(PROGRAMS_DIR, name)),
  );
}
