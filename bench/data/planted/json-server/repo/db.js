const book = (id, title, authorId, year, price, tags, series) => ({ id, title, authorId, year, price, tags, series });

module.exports = () => ({
  authors: [
    { id: 1, name: 'North Press', country: 'NO' },
    { id: 2, name: 'Harbour Books', country: 'PT' },
    { id: 3, name: 'Field Notes', country: 'KE' },
  ],
  books: [
    book(1, 'Winter Roads', 1, 1998, 12, ['travel', 'snow'], 'Roads'),
    book(2, 'Salt and Rope', 2, 2004, 20, ['sailing'], null),
    book(3, 'The Long Grass', 3, 2011, 8, ['nature', 'walking'], null),
    book(4, 'Summer Roads', 1, 2001, 15, ['travel', 'heat'], 'Roads'),
    book(5, 'Tide Tables', 2, 2019, 30, ['reference', 'sailing'], 'Almanac'),
    book(6, 'Birds at Dusk', 3, 2015, 20, ['nature'], null),
    book(7, 'Night Ferry', 2, 1987, 5, ['crime'], null),
  ],
  lists: [{ id: 1, name: 'Wishes' }],
  entries: [{ id: 1, listId: 1, text: 'An atlas' }],
  shop: { name: 'Corner Shop', open: true },
});
