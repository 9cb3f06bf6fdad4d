//! Imports an interface that the host no longer has. So every other scenario shows that an unused one does no harm.

wit_bindgen::generate!({
    inline: "
        package warpbox:gpu@0.1.0;

        interface arrays {
            resource array;
            evaluate: func(arrays: list<borrow<array>>);
        }

        world replaced {
            import arrays;
        }
    ",
});

pub fn call() {
    self::warpbox::gpu::arrays::evaluate(&[]);
}
