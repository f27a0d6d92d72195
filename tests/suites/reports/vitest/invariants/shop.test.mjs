import { beforeAll, describe, expect, test } from 'vitest';
import { total } from './client.mjs';

describe('orders', () => {
  describe('small ones', () => {
    test('cost five (net)', async () => {
      expect(await total(1)).toBe(5);
    });
  });
  test.each([1, 2])('charge for %i items', async (count) => {
    expect(await total(count)).toBeGreaterThan(count);
  });
  test.todo('can be returned');
  test.skip('are paid', () => {});
});

describe('refunds', () => {
  beforeAll(async () => {
    expect(await total(2)).toBe(8);
  });
  test.skip('are listed', () => {});
  test('are paid', () => {});
});

test('is open', () => {});
