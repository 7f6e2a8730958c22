//! What a pool's types rule out.

/// A handle cannot be kept beyond its scope.
///
/// ```compile_fail,E0521
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut kept = None;
/// pool.scope(|scope| kept = Some(scope.submit(|| 1).unwrap())).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut kept = None;
/// pool.scope(|scope| kept = Some(scope.submit(|| 1).unwrap().join())).unwrap();
/// ```
struct NoHandleLeavesItsScope;

/// Nor can a map, which holds handles.
///
/// ```compile_fail,E0521
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut kept = None;
/// pool.scope(|scope| kept = Some(scope.map(0..1, |n| n))).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut kept = None;
/// pool.scope(|scope| kept = Some(scope.map(0..1, |n| n).count())).unwrap();
/// ```
struct NoMapLeavesItsScope;

/// Nor can the scope itself.
///
/// ```compile_fail,E0521
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut kept = None;
/// pool.scope(|scope| kept = Some(scope)).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut kept = None;
/// pool.scope(|scope| kept = Some(format!("{scope:?}"))).unwrap();
/// ```
struct NoScopeLeavesItsBody;

/// A task cannot borrow from the scope's closure, which returns before the wait.
///
/// ```compile_fail,E0373
/// let pool = shiftwork::ThreadPool::new(1);
/// pool.scope(|scope| {
///     let inside = 1;
///     scope.execute(|| assert_eq!(inside, 1)).unwrap();
/// }).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// pool.scope(|scope| {
///     let inside = 1;
///     scope.execute(move || assert_eq!(inside, 1)).unwrap();
/// }).unwrap();
/// ```
struct NoTaskBorrowsFromTheBody;

/// A task's borrow lasts to the end of the scope, even if its handle is leaked.
///
/// ```compile_fail,E0502
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut text = String::new();
/// pool.scope(|scope| {
///     std::mem::forget(scope.submit(|| text.len()));
///     text.clear();
/// }).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let mut text = String::new();
/// pool.scope(|scope| {
///     std::mem::forget(scope.submit(|| text.len()));
/// }).unwrap();
/// text.clear();
/// ```
struct BorrowsLastToTheEnd;

/// Outside a scope nothing can be borrowed, not even by a map that is used up at once.
///
/// ```compile_fail,E0373
/// let pool = shiftwork::ThreadPool::new(1);
/// let step = 1;
/// pool.map(0..1, |n| n + step).count();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let step = 1;
/// pool.map(0..1, move |n| n + step).count();
/// ```
struct BorrowingNeedsAScope;

/// A closure must be `Send`.
///
/// ```compile_fail,E0277
/// let pool = shiftwork::ThreadPool::new(1);
/// let shared = std::rc::Rc::new(1);
/// pool.execute(move || drop(shared)).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let shared = std::sync::Arc::new(1);
/// pool.execute(move || drop(shared)).unwrap();
/// ```
struct ClosuresAreSend;

/// So must one that borrows.
///
/// ```compile_fail,E0277
/// let pool = shiftwork::ThreadPool::new(1);
/// let number = std::cell::Cell::new(1);
/// pool.scope(|scope| scope.execute(|| println!("{number:?}")).unwrap()).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// let number = std::sync::Mutex::new(1);
/// pool.scope(|scope| scope.execute(|| println!("{number:?}")).unwrap()).unwrap();
/// ```
struct ScopedClosuresAreSend;

/// So must a result.
///
/// ```compile_fail,E0277
/// let pool = shiftwork::ThreadPool::new(1);
/// pool.submit(|| std::rc::Rc::new(1)).unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// pool.submit(|| std::sync::Arc::new(1)).unwrap();
/// ```
struct ResultsAreSend;

/// A task of a `try_scope` cannot borrow from its closure either.
///
/// ```compile_fail,E0373
/// let pool = shiftwork::ThreadPool::new(1);
/// pool.try_scope(|scope| {
///     let inside = String::from("1");
///     scope.task().execute(|| inside.parse::<u8>().map(drop));
///     Ok(())
/// }).unwrap().unwrap();
/// ```
///
/// ```
/// let pool = shiftwork::ThreadPool::new(1);
/// pool.try_scope(|scope| {
///     let inside = String::from("1");
///     scope.task().execute(move || inside.parse::<u8>().map(drop));
///     Ok(())
/// }).unwrap().unwrap();
/// ```
struct NoFallibleTaskBorrowsFromTheBody;
