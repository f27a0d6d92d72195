test.todo('ships abroad');
