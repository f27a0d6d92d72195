// Node's JUnit reporter writes a test that has subtests as a suite, and drops its own failure. This adds a case for it.
import { junit } from 'node:test/reporters';

async function* withOwnResults(events) {
  let lastNesting = 0;
  for await (const event of events) {
    if (event.type === 'test:pass' || event.type === 'test:fail') {
      const { data } = event;
      const { error, ...details } = data.details;
      const failed = Boolean(error) && error.failureType !== 'subtestsFailed';
      const isBlock = details.type === 'suite';
      if (lastNesting > data.nesting && (failed || !isBlock)) {
        const own = { ...data, name: isBlock ? '(hook)' : data.name, nesting: data.nesting + 1 };
        // Its time includes that of its subtests, each of which has a limit of its own.
        own.details = { ...details, duration_ms: 0, ...(failed && { error }) };
        yield { type: 'test:start', data: own };
        yield { type: failed ? 'test:fail' : 'test:pass', data: own };
      }
      lastNesting = data.nesting;
    }
    yield event;
  }
}

export default async function* report(events) {
  yield* junit(withOwnResults(events));
}
