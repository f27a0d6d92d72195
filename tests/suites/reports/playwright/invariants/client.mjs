export const total = async (request, count) =>
  (await request.get(`${process.env.TARGET_URL}/total?quantity=${count}`)).json();
