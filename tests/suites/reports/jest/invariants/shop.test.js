const { total } = require('./client');

describe('orders', () => {
  describe('small ones', () => {
    test('cost five', async () => {
      expect(await total(1)).toBe(5);
    });
  });
  test.each([1, 2])('charge for %i items', async (count) => {
    expect(await total(count)).toBeGreaterThan(count);
  });
  test('are listed', () => {});
  test.todo('can be returned');
});

describe('refunds', () => {
  test('are listed', () => {});
  test.skip('are paid', () => {});
});

test('is open', () => {});
