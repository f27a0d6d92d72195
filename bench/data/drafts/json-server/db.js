const product = (id, name, category, price, stock) => ({ id, name, category, price, stock });
const order = (id, customerId, productId, quantity, state) => ({ id, customerId, productId, quantity, state });

module.exports = () => ({
  customers: [
    { id: 1, name: 'North Press', country: 'NO' },
    { id: 2, name: 'Harbour Books', country: 'PT' },
    { id: 3, name: 'Field Notes', country: 'KE' },
  ],
  products: [
    product(1, 'Wool Socks', 'clothes', 12, 40),
    product(2, 'Rope', 'boats', 20, 3),
    product(3, 'Field Guide', 'books', 8, 11),
    product(4, 'Rain Hat', 'clothes', 15, 0),
    product(5, 'Tide Tables', 'books', 30, 7),
    product(6, 'Anchor', 'boats', 120, 2),
  ],
  orders: [order(1, 2, 5, 1, 'open'), order(2, 1, 1, 6, 'sent'), order(3, 2, 6, 2, 'sent'), order(4, 3, 3, 3, 'open')],
  profile: { name: 'Corner Shop', open: true },
});
