//! Which of two lanes is next, for a worker or for room.

use shiftwork_sync::Tick;

use crate::rig::*;

#[test]
fn lanes_take_turns_for_room_in_the_order_in_which_they_began_to_wait() {
    let (mut rig, [one, other]) = (Rig::busy(settings(0)), [(); 2].map(|()| lane(1, 9)));
    for (number, lane) in [&one, &other, &other, &one, &one].into_iter().enumerate() {
        rig.add(number, within(lane));
    }
    rig.change(|backlog| backlog.set_capacity(NONE));
    assert_eq!(rig.admitted, [0, 1, 3, 2, 4]);
}

#[test]
fn a_lane_whose_rank_stays_keeps_its_place() {
    let (mut rig, lanes) = (Rig::busy(settings(NONE)), [(); 2].map(|()| lane(1, NONE)));
    lanes.iter().enumerate().for_each(|(number, lane)| _ = rig.add(number, within(lane)));
    rig.change(|backlog| backlog.renew_share(&lanes[0]));
    assert_eq!(rig.order(), [0, 1]);
}

#[test]
fn a_task_that_is_still_running_counts_with_the_time_that_it_has_had() {
    let (mut rig, [long, new]) = (Rig::busy(settings(NONE)), [(); 2].map(|()| lane(NONE, NONE)));
    rig.change(|backlog| backlog.take_seat(&long));
    rig.add(0, within(&long));
    rig.add(1, within(&new));
    rig.change(|_| ());
    rig.now = Tick(20 * MILLI);
    rig.change(|backlog| [(); 2].map(|()| backlog.take_seat(&new)));
    assert_eq!(rig.order(), [1, 0]);
}
