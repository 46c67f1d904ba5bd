import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** With no earlier run to go by, vitest starts large files first. The simulation's is small, and would end alone. */
class SimulationFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification) => (moduleId.endsWith('/simulation/simulation.test.ts') ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    // Sized for two cores. Most compatibility tests wait on other processes, so a third worker fills the gaps.
    maxWorkers: 3,
    sequence: { sequencer: SimulationFirst },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['{src,wire,scripts,bench,simulation}/**/*.test.ts'],
          testTimeout: 60_000,
          hookTimeout: 120_000,
        },
      },
      {
        test: {
          name: 'compat',
          include: ['compat-tests/**/*.test.ts'],
          exclude: ['compat-tests/{kafka,package,image}/**'],
          globalSetup: ['compat-tests/support/global-setup.ts'],
          // After the unit tests, so that their CPU-bound simulations do not starve a cluster into a failover.
          sequence: { groupOrder: 1 },
          testTimeout: 180_000,
          hookTimeout: 120_000,
          env: { KAFKAJS_NO_PARTITIONER_WARNING: '1' },
        },
      },
      {
        test: {
          // Everything that needs Java.
          name: 'kafka',
          include: ['compat-tests/kafka/**/*.test.ts'],
          globalSetup: ['compat-tests/support/global-setup.ts', 'compat-tests/kafka/global-setup.ts'],
          sequence: { groupOrder: 2 },
          testTimeout: 180_000,
          hookTimeout: 180_000,
        },
      },
      {
        test: {
          // Installs the package as a user does, which needs the npm registry.
          name: 'package',
          include: ['compat-tests/package/*.test.ts'],
          sequence: { groupOrder: 3 },
          testTimeout: 300_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
});
