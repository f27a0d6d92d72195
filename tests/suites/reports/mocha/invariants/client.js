exports.total = async (count) => (await fetch(`${process.env.TARGET_URL}/total?quantity=${count}`)).json();
