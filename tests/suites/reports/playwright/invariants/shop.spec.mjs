import { expect, test } from '@playwright/test';
import { total } from './client.mjs';

test.describe('orders', () => {
  test.describe('small ones', () => {
    test('cost five (net)', async ({ request }) => {
      expect(await total(request, 1)).toBe(5);
    });
  });
  for (const count of [1, 2]) {
    test(`charge for ${count} items`, async ({ request }) => {
      expect(await total(request, count)).toBeGreaterThan(count);
    });
  }
  test.fixme('can be returned', () => {});
  test('are paid', () => {
    test.skip(true, 'not yet');
  });
});

test('is open', () => {});
