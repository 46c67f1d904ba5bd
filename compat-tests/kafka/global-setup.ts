import { ensureJava } from '../../scripts/tools/java.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';

/** Downloads happen here, where they count against no test's time. */
export default async function setUp(): Promise<void> {
  await ensureJava();
  await ensureKafka();
}
