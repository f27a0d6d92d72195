package shop;

import static org.junit.Assert.assertEquals;

import org.junit.BeforeClass;
import org.junit.Test;

public class RefundsTest {
    @BeforeClass
    public static void order() throws Exception {
        assertEquals(8, Client.total(2));
    }

    @Test
    public void arePaid() {}
}
